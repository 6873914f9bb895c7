"""Do ranges and totals hold?"""
