"""Tools that the gateway answers itself."""
