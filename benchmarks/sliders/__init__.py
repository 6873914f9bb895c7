"""Are the sliders good controls, and do clicks help?"""
