"""From attributes to pixels."""
