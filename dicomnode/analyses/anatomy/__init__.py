"""The breast's outline, and the pectoral muscle."""
