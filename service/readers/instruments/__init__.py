"""The files of qPCR and nCounter instruments: their wells, their controls and their checks."""
