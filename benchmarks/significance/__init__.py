"""How often do the tests err, and what do they find?"""
