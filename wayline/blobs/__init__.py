"""Files, which are kept in object storage and passed between agents as a URL and a hash."""
