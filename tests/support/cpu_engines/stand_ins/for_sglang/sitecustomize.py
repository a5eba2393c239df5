import absent_packages

absent_packages.allow("torchvision", "triton")
