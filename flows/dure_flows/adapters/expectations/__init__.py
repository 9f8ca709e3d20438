"""Great Expectations: what every document must satisfy, and what new ones are expected to resemble."""
