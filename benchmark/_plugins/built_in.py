"""The names of the built-ins, and where each is defined."""

METHODS = {
    "prior": "benchmark.methods.prior:Prior",
    "class-lookup": "benchmark.methods.class_lookup:ClassLookup",
    "black-box": "benchmark.methods.black_box:BlackBox",
    "vh-cbm-active": "benchmark.methods.vh_cbm:VhCbmActive",
    "vh-cbm-random": "benchmark.methods.vh_cbm:VhCbmRandom",
    "vh-cbm-plus": "benchmark.methods.vh_cbm_plus:VhCbmPlus",
    "lp-budget": "benchmark.methods.linear_probe:LpBudget",
    "lp-all": "benchmark.methods.linear_probe:LpAll",
    "kernel-ridge": "benchmark.methods.kernel_ridge:KernelRidge",
    "zero-shot": "benchmark.methods.zero_shot:ZeroShot",
    "zero-shot+cal": "benchmark.methods.zero_shot:ZeroShotCalibrated",
    "labo": "benchmark.methods.labo:Labo",
    "labo+cal": "benchmark.methods.labo:LaboCalibrated",
    "lf-cbm": "benchmark.methods.lf_cbm:LfCbm",
    "lf-cbm+cal": "benchmark.methods.lf_cbm:LfCbmCalibrated",
    "vlg-cbm": "benchmark.methods.vlg_cbm:VlgCbm",
    "vlg-cbm+cal": "benchmark.methods.vlg_cbm:VlgCbmCalibrated",
    "cbm-budget": "benchmark.methods.cbm:CbmBudget",
    "cbm-full": "benchmark.methods.cbm:CbmFull",
}
DATASETS = {
    "shapes-mini": "benchmark.datasets._shapes.mini:SHAPES_MINI",
    "shapes-shortcut": "benchmark.datasets._shapes.mini:SHAPES_SHORTCUT",
    "shapes3d": "benchmark.datasets._official.shapes3d:SHAPES3D",
    "celeba": "benchmark.datasets._official.celeba:CELEBA",
    "cub": "benchmark.datasets._official.cub:CUB",
    "derma": "benchmark.datasets._official.derma:DERMA",
}
ACQUISITIONS = {
    "random": "benchmark.methods._acquisition.rules:RandomAcquisition",
    "uncertainty": "benchmark.methods._acquisition.rules:UncertaintyAcquisition",
    "coverage": "benchmark.methods._acquisition.coverage:CoverageAcquisition",
    "coverage-common-start": "benchmark.methods._acquisition.coverage:CommonStartCoverage",
    "typiclust": "benchmark.methods._acquisition.typiclust:TypiClust",
    "maxherding": "benchmark.methods._acquisition.herding:MaxHerding",
    "uherding": "benchmark.methods._acquisition.herding:UHerding",
    "badge": "benchmark.methods._acquisition.badge:Badge",
    "epig": "benchmark.methods._acquisition.epig:Epig",
}
