"""Can any network have sliders, and how good are the shipped ones?"""
