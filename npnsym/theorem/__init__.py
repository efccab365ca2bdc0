"""The structure theorem: its prediction of the transformed precision, measured on a graph."""
