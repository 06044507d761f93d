"""Find nearest neighbours."""
