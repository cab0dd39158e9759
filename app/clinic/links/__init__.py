"""Links to a hospital's systems. Each is off until an admin sets it up."""
