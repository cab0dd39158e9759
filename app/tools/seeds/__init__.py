"""How many I-125 seeds should be ordered?"""
