"""How will the rectum lie during treatment?"""
