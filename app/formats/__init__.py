"""Files to and from dosimetry objects."""
