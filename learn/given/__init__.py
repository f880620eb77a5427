"""Rules that an expert wrote or edited, whose logic training keeps."""
