"""How long does it take, and in how much memory?"""
