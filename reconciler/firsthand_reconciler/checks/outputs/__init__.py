"""Is each result what its command printed?"""
