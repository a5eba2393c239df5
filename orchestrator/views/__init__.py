"""What people see. Every view is a function of events alone."""
