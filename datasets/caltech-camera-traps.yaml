title: Caltech Camera Traps, CCT20 benchmark
homepage: https://lila.science/datasets/caltech-camera-traps
licence: CDLA-Permissive-1.0
credit: Beery, Van Horn and Perona, Recognition in Terra Incognita, ECCV 2018.
format: coco
downloads:
  - url: https://storage.googleapis.com/public-datasets-lila/caltechcameratraps/eccv_18_annotations.tar.gz
    checksum: md5:66a1f481b44aa1edadf75c9cfbd27aba
  # 6.5 GB: 57,864 images, at most 1024 pixels a side.
  - url: https://storage.googleapis.com/public-datasets-lila/caltechcameratraps/eccv_18_all_images_sm.tar.gz
    checksum: md5:8143c17aa2a12872b66f284ff211531f
# The paper's splits: `cis` images come from the training sites, `trans` images from others.
annotations:
  "**/train_annotations.json": [train]
  "**/cis_val_annotations.json": [val, cis]
  "**/trans_val_annotations.json": [val, trans]
  "**/cis_test_annotations.json": [test, cis]
  "**/trans_test_annotations.json": [test, trans]
images: "**/*.jpg"
