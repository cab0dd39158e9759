"""What clinics call structures. Standard names are those of AAPM TG-263 (2017)."""

# Other ways to write one word of a standard name.
WORDS = {
    "l": "lt left li links gauche izq sin",
    "r": "rt right re rechts droit droite der dx",
    "s": "sup superior",
    "i": "inf inferior",
    "m": "mid middle",
    "a": "art artery",
    "v": "vein",
    "ln": "node nodes lymphnodes",
    "vb": "vertebra",
    "nrv": "nerve n",
    "glnd": "gland gl",
    "musc": "muscle",
    "cartlg": "cartilage",
    "spc": "space",
    "plex": "plexus",
    "ves": "vesicle vesicles vessels",
    "int": "internal",
    "ext": "external",
    "dist": "distal",
    "prox": "proximal",
    "femur": "fem femoral",
    "rectal": "rectum rect",
    "submand": "submandibular",
    "subling": "sublingual",
    "constrict": "constrictor constrictors",
    "esophagus": "oesophagus esoph oesoph",
}
# Words of a standard name that people leave out.
IMPLIED_WORDS = ("glnd", "bone", "musc")

# Standard names, each with whole other names for it. One that has sides is listed without them.
ORGANS = {
    "Bag_Bowel": "",
    "Bladder": "urinarybladder blad blase harnblase vessie vejiga vescica bexiga blaas bufeta",
    "Bladder_Wall": "",
    "Body": "external skinsurface patientoutline outercontour",
    "Bone_Mandible": "",
    "Bowel_Large": "",
    "Bowel_Small": "smbowel smallintestine",
    "Brain": "wholebrain",
    "Brainstem": "hirnstamm tronccerebral",
    "Canal_Anal": "",
    "CaudaEquina": "cauda",
    "Cavity_Oral": "",
    "Chestwall": "",
    "Colon": "",
    "Colon_Sigmoid": "sigmoid",
    "Duodenum": "duodeno zwolffingerdarm",
    "Esophagus": "osophagus oesophage esofago",
    "Gallbladder": "",
    "Glnd_Thyroid": "",
    "Heart": "herz coeur corazon cuore",
    "Larynx": "",
    "Lips": "",
    "Liver": "hepar leber foie higado fegato figado lever",
    "Liver-CTV": "",
    "Liver-GTV": "normalliver livernormal uninvolvedliver",
    "Liver-ITV": "",
    "Lungs": "bothlungs lungtotal totallung",
    "OpticChiasm": "chiasm chiasma",
    "Pancreas": "pankreas",
    "PenileBulb": "bulb",
    "Pituitary": "hypophysis pituitarygland",
    "Prostate": "pros prost prostata prostaat prostategland",
    "ProstateBed": "prostaticbed prostatefossa",
    "Rectal_Wall": "",
    "Rectum": "rect rektum recto retto reto",
    "SeminalVes": "sv semves",
    "Skin": "",
    "SpinalCanal": "",
    "SpinalCord": "cord myelon ruckenmark rueckenmark",
    "Spleen": "milz bazo milza",
    "Stomach": "magen estomac estomago stomaco maag",
    "Trachea": "",
    "Urethra": "uretra",
}
ORGANS_WITH_SIDES = {
    "BrachialPlex": "",
    "Breast": "",
    "Cochlea": "",
    "Eye": "globe",
    "Femur": "",
    "Femur_Head": "headoffemur",
    "Glnd_Submand": "smg",
    "Hippocampus": "",
    "Kidney": "niere rein rinon rene nier",
    "Lens": "",
    "Lung": "lunge poumon",
    "OpticNrv": "",
    "Parotid": "parotis parotide parotidgland",
}

TARGET_CLASSES = ("GTV", "CTV", "ITV", "PTV")
# What stands for the CTV in a structure set that has none by name.
CTV_STAND_INS = ("Prostate", "Prostate_SeminalVes", "Pros_SV", "Prostate_SV", "Prost_SV", "Target")

# Words that leave an organ what it is: who drew it, on what, or which copy it is.
TAGS = "oar or org organ o ai dl auto mv ct mr mri md final new copy whole total".split()  # noqa: SIM905
# The breathing phase that an organ was drawn on. Such a name fits only where no plainer one does.
PHASES = "exhale inhale exh inh expiration inspiration bh dibh eebh debh fb midp midv".split()  # noqa: SIM905
# Words that turn a target into a planning aid.
AIDS = (  # noqa: SIM905
    "z zz x opt opti optim optimization optimisation eval ev e ring rind wall shell push avoid help helper "
    "dummy crop cropped minus sub not no non in out outside overlap ovl prv hot cold iso isocenter isocentre "
    "margin exp"
).split()
# Beside a target's name, these mean an overlap or a subtraction.
NEVER_TARGETS = "rectum rect bladder bowel body external normal urethra oar oars".split()  # noqa: SIM905
