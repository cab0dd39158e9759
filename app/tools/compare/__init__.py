"""Do two planning methods really differ?"""
