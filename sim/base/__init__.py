"""What every stage stands on: SIMD lanes, random numbers, and the records of an event."""
