"""Between ROS messages and firstpose's types. Nothing here imports ROS."""

import cv2
import numpy as np

from firstpose import Camera, InputError, Pose

# REP-155's face has x forward, y to the person's left and z up. The columns are those axes in our head frame.
HEAD_FROM_FACE = np.array([[0.0, 1, 0], [0, 0, -1], [-1, 0, 0]])
# Positions go from millimetres to metres. Angles are radians about the camera's fixed axes on both sides.
COVARIANCE_SCALE = np.array([1e-3, 1e-3, 1e-3, 1, 1, 1])

# For each encoding: its bytes a pixel, and OpenCV's conversion to grey if it needs one.
ENCODINGS = {
    "mono8": (1, None),
    "8UC1": (1, None),
    "bgr8": (3, cv2.COLOR_BGR2GRAY),
    "8UC3": (3, cv2.COLOR_BGR2GRAY),
    "rgb8": (3, cv2.COLOR_RGB2GRAY),
    "bgra8": (4, cv2.COLOR_BGRA2GRAY),
    "rgba8": (4, cv2.COLOR_RGBA2GRAY),
    "uyvy": (2, cv2.COLOR_YUV2GRAY_UYVY),
    "yuv422": (2, cv2.COLOR_YUV2GRAY_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2GRAY_YUY2),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2GRAY_YUY2),
    # OpenCV names a Bayer pattern by its second row's second and third pixels.
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2GRAY),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2GRAY),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2GRAY),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2GRAY),
}
IS_FISHEYE = {"": False, "plumb_bob": False, "rational_polynomial": False, "equidistant": True}


def frame_from_image(image) -> np.ndarray:
    """The grey frame of a sensor_msgs/Image."""
    if image.encoding not in ENCODINGS:
        raise InputError(f"the image's encoding is {image.encoding!r}; the node reads {', '.join(ENCODINGS)}")
    bytes_per_pixel, conversion = ENCODINGS[image.encoding]
    row_bytes = image.width * bytes_per_pixel
    if not 0 < row_bytes <= image.step or not 0 < len(image.data) == image.step * image.height:
        raise InputError(
            f"{len(image.data)} bytes in rows of {image.step} are not a {image.width}x{image.height} "
            f"{image.encoding} image"
        )
    rows = np.frombuffer(image.data, np.uint8).reshape(image.height, image.step)
    pixels = rows[:, :row_bytes].reshape(image.height, image.width, bytes_per_pixel)
    return pixels[..., 0] if conversion is None else cv2.cvtColor(pixels, conversion)


def camera_from_info(info, rectified: bool) -> Camera | None:
    """The camera of the images that a sensor_msgs/CameraInfo comes with, or None if it is uncalibrated."""
    if info.k[0] == 0:  # the message's own sign of an uncalibrated camera
        return None
    if rectified:
        matrix = np.reshape(info.p, (3, 4))
        distortion = ()
        fisheye = False
    elif info.distortion_model in IS_FISHEYE:
        matrix = np.reshape(info.k, (3, 3))
        distortion = tuple(info.d)
        fisheye = IS_FISHEYE[info.distortion_model]
    else:
        raise InputError(f"the distortion model {info.distortion_model!r} is unknown; use the rectified images")

    # The calibration is of the whole sensor, and the images are its region of interest, binned. Zero means unset.
    binning_x = info.binning_x or 1
    binning_y = info.binning_y or 1
    return Camera(
        width=(info.roi.width or info.width) // binning_x,
        height=(info.roi.height or info.height) // binning_y,
        fx=matrix[0, 0] / binning_x,
        fy=matrix[1, 1] / binning_y,
        cx=(matrix[0, 2] - info.roi.x_offset + 0.5) / binning_x - 0.5,
        cy=(matrix[1, 2] - info.roi.y_offset + 0.5) / binning_y - 0.5,
        distortion=distortion,
        fisheye=fisheye,
    )


def position_m(pose: Pose) -> list[float]:
    return (pose.translation_mm / 1000).tolist()


def orientation_xyzw(pose: Pose) -> list[float]:
    """The rotation from REP-155's face frame to the camera's optical frame."""
    return Pose(pose.rotation @ HEAD_FROM_FACE, pose.translation_mm).quaternion_xyzw.tolist()


def covariance_si(covariance: np.ndarray) -> list[float]:
    """Row by row, in metres and radians."""
    return (covariance * np.outer(COVARIANCE_SCALE, COVARIANCE_SCALE)).ravel().tolist()
