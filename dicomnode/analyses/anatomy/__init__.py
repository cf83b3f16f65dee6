"""The breast's outline, the pectoral muscle and the nipple."""
