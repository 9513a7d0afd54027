"""One encoder per column role, and the table encoder that combines them."""
