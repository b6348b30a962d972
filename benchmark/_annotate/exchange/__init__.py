"""The rounds without a browser: questions and labels out, and answers back in."""
