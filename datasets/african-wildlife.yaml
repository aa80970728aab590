title: African Wildlife
homepage: https://docs.ultralytics.com/datasets/detect/african-wildlife
licence: not stated
credit: Collected and labelled by Bianca Ferreira, adapted by Ultralytics.
format: yolo
downloads:
  # 100 MB, at the address that Ultralytics' own african-wildlife.yaml gives. It states no checksum.
  - url: https://github.com/ultralytics/assets/releases/download/v0.0.0/african-wildlife.zip
annotations:
  "**/*.yaml": null
otherwise:
  data.yaml: |
    train: images/train
    val: images/val
    test: images/test
    names: [buffalo, elephant, rhino, zebra]
