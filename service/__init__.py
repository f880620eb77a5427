"""How people reach a model: the command line, file readers, reports and the Flask app."""
