#!/bin/sh
# Post a photo to a running `firstpose serve`:  sh examples/post_photo.sh photo.jpg [http://127.0.0.1:8000]
curl --silent --show-error --fail-with-body --data-binary @- "${2:-http://127.0.0.1:8000}/v1/pose?fov_deg=70" < "$1"
