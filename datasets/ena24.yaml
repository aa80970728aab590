title: ENA24-detection
homepage: https://lila.science/datasets/ena24detection
licence: CDLA-Permissive-1.0
credit: >-
  Yousif, Kays and He, Dynamic Programming Selection of Object Proposals for Sequence-Level Animal Species
  Classification in the Wild, 2019.
format: coco
downloads:
  # The labels of the images that are public: those of people are withheld. No checksum is known for either file.
  - url: https://storage.googleapis.com/public-datasets-lila/ena24/ena24_public.json
  # 3.6 GB
  - url: https://storage.googleapis.com/public-datasets-lila/ena24/ena24.zip
annotations:
  ena24_public.json: null
images: "**/*.jpg"
