"""From a load failure or a log to a finding and its fix."""
