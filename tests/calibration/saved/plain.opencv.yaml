%YAML 1.2
---
image_width: 640
image_height: 480
fisheye_model: 0
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 520.5, 0., 318., 0., 521.25, 242.5, 0., 0., 1. ]
distortion_coefficients: !!opencv-matrix
   rows: 5
   cols: 1
   dt: d
   data: [ -0.20000000000000001, 0.10000000000000001,
       1.0000000000000001e-05, -0.002, 0. ]
