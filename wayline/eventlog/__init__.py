"""Every Kafka call: topics, producers, consumers and the form of their records."""
