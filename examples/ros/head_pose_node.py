"""A ROS 2 node: images in, head poses and TF frames out. See docs/guides/robots.md.

python3 head_pose_node.py --ros-args -r image:=/camera/image_raw -r camera_info:=/camera/camera_info
"""

from contextlib import suppress

import rclpy
from conversions import camera_from_info, covariance_si, frame_from_image, orientation_xyzw, position_m
from geometry_msgs.msg import Point, PoseWithCovarianceStamped, Quaternion, TransformStamped, Vector3
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from firstpose import InputError, PoseEstimator

# Best effort matches every driver, and a queue of one means that the frame in hand is the newest.
NEWEST_ONLY = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
# REP-155's gaze frame is an optical frame in the face's place: z forward, x right and y down.
FACE_FROM_GAZE_XYZW = (-0.5, 0.5, -0.5, 0.5)
SECONDS_BETWEEN_COMPLAINTS = 5.0


class HeadPoseNode(Node):
    def __init__(self):
        super().__init__("firstpose")
        self._eye_distance_mm = self.declare_parameter("eye_distance_mm", 63.0).value
        self._max_faces = self.declare_parameter("max_faces", 1).value
        self._smooth = self.declare_parameter("smooth", False).value
        self._rectified = self.declare_parameter("rectified", "image_rect" in self.resolve_topic_name("image")).value
        self._make_stream(None)  # compiles the kernels and checks the parameters before any frame waits

        self._stream = None
        self._camera = None
        self._first_id = 0  # of this stream's faces, since each stream counts from 0 and TF names must not be reused
        self._next_id = 0

        self._pose_publisher = self.create_publisher(PoseWithCovarianceStamped, "head_pose", 10)
        self._tf_publisher = self.create_publisher(TFMessage, "/tf", 100)
        self.create_subscription(CameraInfo, "camera_info", self._on_camera_info, NEWEST_ONLY)
        self.create_subscription(Image, "image", self._on_image, NEWEST_ONLY)
        self.get_logger().info(f"ready for images on {self.resolve_topic_name('image')}")

    def _make_stream(self, camera):
        estimator = PoseEstimator(camera, eye_distance_mm=self._eye_distance_mm)
        return estimator.stream(smooth=self._smooth, max_faces=self._max_faces)

    def _on_camera_info(self, info):
        try:
            camera = camera_from_info(info, self._rectified)
        except InputError as error:
            self._stream = None
            self.get_logger().error(str(error), throttle_duration_sec=SECONDS_BETWEEN_COMPLAINTS)
            return
        if self._stream is not None and camera == self._camera:
            return
        if camera is None:
            self.get_logger().warning("the camera is uncalibrated, so distances assume a typical webcam")
        self._camera = camera
        self._stream = self._make_stream(camera)
        self._first_id = self._next_id

    def _on_image(self, image):
        if self._stream is None:
            self.get_logger().warning(
                f"waiting for a usable CameraInfo on {self.resolve_topic_name('camera_info')}",
                throttle_duration_sec=SECONDS_BETWEEN_COMPLAINTS,
            )
            return
        timestamp_s = image.header.stamp.sec + image.header.stamp.nanosec / 1e9
        try:
            # Some drivers leave the stamp at zero. The stream then reads its own clock.
            poses = self._stream.update_all(frame_from_image(image), timestamp_s or None)
        except InputError as error:
            self.get_logger().error(str(error), throttle_duration_sec=SECONDS_BETWEEN_COMPLAINTS)
            return
        if not poses:
            return

        transforms = []
        for pose in poses:
            face_id = self._first_id + pose.face_id
            self._next_id = max(self._next_id, face_id + 1)
            transforms += face_transforms(image.header, face_id, pose)
        self._tf_publisher.publish(TFMessage(transforms=transforms))
        self._pose_publisher.publish(pose_message(image.header, poses[0]))


def pose_message(header, pose):
    message = PoseWithCovarianceStamped(header=header)
    message.pose.pose.position = filled(Point, position_m(pose))
    message.pose.pose.orientation = filled(Quaternion, orientation_xyzw(pose))
    message.pose.covariance = covariance_si(pose.covariance)
    return message


def face_transforms(header, face_id, pose):
    face = TransformStamped(header=header, child_frame_id=f"face_{face_id}")
    face.transform.translation = filled(Vector3, position_m(pose))
    face.transform.rotation = filled(Quaternion, orientation_xyzw(pose))

    gaze = TransformStamped(child_frame_id=f"gaze_{face_id}")
    gaze.header.stamp = header.stamp
    gaze.header.frame_id = face.child_frame_id
    gaze.transform.rotation = filled(Quaternion, FACE_FROM_GAZE_XYZW)
    return [face, gaze]


def filled(message_type, values):
    """A message whose x, y, z and perhaps w are these values."""
    return message_type(**dict(zip("xyzw", values, strict=False)))


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(HeadPoseNode())
    rclpy.try_shutdown()
