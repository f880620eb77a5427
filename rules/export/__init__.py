"""Writing a rule file for other systems: ONNX, JavaScript, SQL and conformance vectors."""
