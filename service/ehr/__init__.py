"""A report in the forms that an electronic health record takes: FHIR and HL7 v2."""
