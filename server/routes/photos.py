"""One image in, its faces out."""

import time
from base64 import b64encode
from dataclasses import replace
from typing import cast

import numpy as np
from fastapi import APIRouter, Request, Response
from pydantic_core import to_json

from firstpose import Camera, Estimate, InputError, PoseEstimator
from firstpose.media.exports.results import photo_result
from firstpose.media.reading.decoding import MAX_BYTES
from firstpose.server.isolation.images import DecodedPhoto, decoded_photo, plain_frame
from firstpose.server.schema import PhotoOptions
from firstpose.server.service import service_of
from firstpose.server.wire import PhotoAnswer

from .openapi import BINARY, PROBLEMS, described_input

router = APIRouter(responses=PROBLEMS)


@router.post(
    "/v1/pose", response_model=PhotoAnswer, openapi_extra=described_input(PhotoOptions, {"image": BINARY}, True)
)
async def pose(request: Request) -> Response:
    """The pose of every face in an image, nearest first. No face gives an empty list. Options may be form fields."""
    service = service_of(request)
    async with service.uploads.received(request, MAX_BYTES, max_files=1) as upload:
        options = PhotoOptions.model_validate(upload.fields)
        if options.guess is not None and options.box_px is not None:
            raise InputError("give a guess or a box, not both")
        estimator = options.applied_to(service.settings.estimator)
        [(_, data)] = upload.files

        def answer_to(photo: DecodedPhoto) -> bytes:
            start_s = time.perf_counter()
            answer = _answer(photo, estimator, options)
            service.metrics.record("photo", len(answer["faces"]), photo.decoding_s, time.perf_counter() - start_s)
            return to_json(answer)

        if plain_frame(data) is not None:
            body = await service.photos.run(lambda: answer_to(decoded_photo(data, options.preview)))
        else:
            async with service.large_photo_turn:
                decoded = await service.photo_decoder.run(decoded_photo, data, options.preview)
                body = await service.photos.run(answer_to, decoded)
    return Response(body, media_type="application/json")


def _answer(photo: DecodedPhoto, estimator: PoseEstimator, options: PhotoOptions) -> PhotoAnswer:
    height, width = photo.grey.shape
    if photo.exif_fov_deg is not None and estimator.camera is None and estimator.fov_deg is None:
        estimator = replace(estimator, camera=Camera.from_fov(width, height, photo.exif_fov_deg, "exif"))
    faces = _faces_in(photo.grey, estimator, options)
    result = photo_result(faces, estimator.camera_for(width, height), options.landmarks, options.covariance)
    answer = cast(PhotoAnswer, result)
    if photo.preview_jpeg is not None:
        answer["preview"] = f"data:image/jpeg;base64,{b64encode(photo.preview_jpeg).decode()}"
    return answer


def _faces_in(frame: np.ndarray, estimator: PoseEstimator, options: PhotoOptions) -> list[Estimate]:
    if options.guess is not None:
        face = estimator.refine(frame, options.guess.as_pose())
    elif options.box_px is not None:
        face = estimator.estimate(frame, box=options.box_px)
    else:
        return estimator.estimate_all(frame, options.max_faces)
    return [] if face is None else [face]
