"""A report in the forms that a patient's chart takes: FHIR, HL7 v2 and a CDS Hooks card."""
