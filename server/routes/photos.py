"""One image in, its faces out."""

import time

from fastapi import APIRouter, Request, Response
from pydantic_core import to_json

from firstpose.media.exports.results import PhotoResult, photo_result
from firstpose.media.reading.decoding import MAX_BYTES, Photo
from firstpose.server.schema import PhotoOptions
from firstpose.server.service import Service, service_of

from .openapi import BINARY, PROBLEMS, described_input

router = APIRouter(responses=PROBLEMS)


@router.post(
    "/v1/pose", response_model=PhotoResult, openapi_extra=described_input(PhotoOptions, {"image": BINARY}, True)
)
async def pose(request: Request) -> Response:
    """The pose of every face in an image, nearest first. No face gives an empty list. Options may be form fields."""
    service = service_of(request)
    async with service.uploads.received(request, MAX_BYTES, max_files=1) as upload:
        options = PhotoOptions.model_validate(upload.fields)
        answer = await service.photos.run(_answer, service, upload.files[0][1], options)
    return Response(answer, media_type="application/json")


def _answer(service: Service, data: bytes, options: PhotoOptions) -> bytes:
    estimator, start_s = options.applied_to(service.settings.estimator), time.perf_counter()
    photo = Photo(data)
    frame, decoded_s = photo.decode(), time.perf_counter()
    estimator = photo.suit(estimator, frame)
    if options.guess is None:
        poses = estimator.estimate_all(frame, options.max_faces)
    else:
        poses = [refined] if (refined := estimator.refine(frame, options.guess.as_pose())) else []
    service.metrics.record("photo", len(poses), decoded_s - start_s, time.perf_counter() - decoded_s)
    camera = estimator.camera_for(frame.shape[1], frame.shape[0])
    return to_json(photo_result(poses, camera, options.landmarks, options.covariance))
