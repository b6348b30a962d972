"""A small ray tracer for one shaded object in a walled yard."""

import colorsys
from functools import lru_cache, reduce

import numpy as np
from PIL import Image

from benchmark._common import Array
from benchmark.datasets._shapes.factors import HUES, ORIENTATIONS, SHAPES, SIZES

# Part of every picture's digest: raise it with any change that alters the pictures.
RENDERER_VERSION = 1

_SIDE, _OVERSAMPLING = 64, 2
_YARD, _WALL_HEIGHT = 6.0, 3.1
_SKY = np.array([0.62, 0.80, 0.96])
_LIGHT = np.array([-0.45, 0.70, 0.55]) / np.linalg.norm([-0.45, 0.70, 0.55])
_UP = np.array([0.0, 1.0, 0.0])

Hit = tuple[Array, Array]
"""Per ray, the distance to the surface (infinite for a miss) and the normal there."""


def _dot(left: Array, right: Array) -> Array:
    """Of (rays, 3) vectors. NumPy sums over so short an axis slowly."""
    return np.asarray(sum(left[:, axis] * right[:, axis] for axis in range(3)))


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _nearest(*hits: Hit) -> Hit:
    distances, normals = (np.stack(parts) for parts in zip(*hits, strict=True))
    first = distances.argmin(axis=0)
    rays = np.arange(distances.shape[1])
    return distances[first, rays], normals[first, rays]


def _where(valid: Array, distance: Array, normal: Array) -> Hit:
    return np.where(valid & (distance > 1e-4), distance, np.inf), normal


def _round(origin: Array, ray: Array, centre: Array, radius: float, axes: Array) -> Hit:
    """A sphere, or with the vertical axis masked out an endless tube."""
    offset, along = (origin - centre) * axes, ray * axes
    a, b = _dot(along, along), _dot(offset, along)
    gap = b * b - a * (_dot(offset, offset) - radius**2)
    distance = (-b - np.sqrt(np.maximum(gap, 0))) / a
    return _where(gap > 0, distance, (offset + distance[:, None] * along) / radius)


def _sphere(origin: Array, ray: Array, height: float, radius: float) -> Hit:
    return _round(origin, ray, height * _UP, radius, np.ones(3))


def _tube(origin: Array, ray: Array, bottom: float, top: float, radius: float) -> Hit:
    distance, normal = _round(origin, ray, 0 * _UP, radius, 1 - _UP)
    height = origin[:, 1] + distance * ray[:, 1]
    return _where((height > bottom) & (height < top), distance, normal)


def _cube(origin: Array, ray: Array, half: float) -> Hit:
    centre = (half * _UP - origin) / ray
    enter = centre - half / np.abs(ray)
    leave = centre + half / np.abs(ray)
    normal = -np.sign(ray) * np.eye(3)[enter.argmax(axis=-1)]
    distance = reduce(np.maximum, enter.T)
    return _where(distance < reduce(np.minimum, leave.T), distance, normal)


def _object(origin: Array, ray: Array, shape: str, size: float) -> Hit:
    if shape == "cube":
        return _cube(origin, ray, 0.8 * size)
    if shape == "sphere":
        return _sphere(origin, ray, size, size)
    if shape == "cylinder":
        radius, top = 0.75 * size, 1.8 * size
        distance = (top - origin[:, 1]) / ray[:, 1]
        across = (origin + distance[:, None] * ray) * (1 - _UP)
        lid = _where(_dot(across, across) < radius**2, distance, np.broadcast_to(_UP, ray.shape))
        return _nearest(_tube(origin, ray, 0, top, radius), lid)
    radius, shoulder = 0.6 * size, 1.65 * size
    ends = (_sphere(origin, ray, height, radius) for height in (radius, shoulder))
    return _nearest(_tube(origin, ray, radius, shoulder, radius), *ends)


def _camera(angle: float) -> tuple[Array, Array]:
    eye = np.array([5.2 * np.sin(angle), 2.7, 5.2 * np.cos(angle)])
    forward = _unit(1.25 * _UP - eye)
    right = _unit(np.cross(forward, _UP))
    steps = np.linspace(-0.42, 0.42, _SIDE * _OVERSAMPLING)
    down, across = (grid.reshape(-1, 1) for grid in np.meshgrid(steps, steps, indexing="ij"))
    ray = _unit(forward + across * right - down * np.cross(right, forward))
    return np.broadcast_to(eye, ray.shape), ray


@lru_cache(maxsize=ORIENTATIONS)
def _yard(orientation: int) -> tuple[Array, Array, Hit, Hit]:
    """The rays' origins and directions, and where they meet the floor and the wall."""
    eye, ray = _camera(np.radians(-30 + 60 * orientation / (ORIENTATIONS - 1)))
    floor = _where(ray[:, 1] < 0, -eye[:, 1] / ray[:, 1], np.broadcast_to(_UP, ray.shape))
    to_walls = np.where(_UP == 0, (np.sign(ray) * _YARD - eye) / ray, np.inf)
    to_wall = to_walls.min(axis=-1)
    wall_normal = -np.sign(ray) * np.eye(3)[to_walls.argmin(axis=-1)]
    wall = _where(eye[:, 1] + to_wall * ray[:, 1] < _WALL_HEIGHT, to_wall, wall_normal)
    return eye, ray, floor, wall


@lru_cache(maxsize=len(SIZES) * len(SHAPES) * ORIENTATIONS)
def _geometry(scale: int, shape: int, orientation: int) -> tuple[Array, Array]:
    """Per ray, what it meets (floor, wall, object, sky) and how brightly that is lit."""
    solid = SHAPES[shape], 0.75 + 0.5 * scale / (len(SIZES) - 1)
    eye, ray, floor, wall = _yard(orientation)
    hits = [floor, wall, _object(eye, ray, *solid)]
    distance, normal = _nearest(*hits)
    seen = np.isfinite(distance)
    surface = np.where(seen, np.argmin([hit[0] for hit in hits], axis=0), len(hits))
    point = eye + np.where(seen, distance, 0)[:, None] * ray + 1e-3 * normal
    lit = np.isinf(_object(point, np.broadcast_to(_LIGHT, ray.shape), *solid)[0])
    light = np.where(seen, 0.5 + 0.55 * lit * np.maximum(normal @ _LIGHT, 0), 1)
    return surface.astype(np.uint8), light.astype(np.float16)


def render(factors: Array) -> Image.Image:
    """A picture from the floor, wall and object hues, the scale, the shape and the orientation."""
    with np.errstate(all="ignore"):
        surface, light = _geometry(*map(int, factors[3:]))
    palette = np.array([*(colorsys.hsv_to_rgb(hue / len(HUES), 1, 1) for hue in factors[:3]), _SKY])
    pixels = (255 * palette[surface] * light[:, None]).clip(0, 255).astype(np.uint8)
    side = _SIDE * _OVERSAMPLING
    return Image.fromarray(pixels.reshape(side, side, 3)).reduce(_OVERSAMPLING)


def surfaces(factors: Array) -> Array:
    """(3, rows, columns): where the floor, the wall and the object are seen."""
    with np.errstate(all="ignore"):
        surface, _ = _geometry(*map(int, factors[3:]))
    return np.asarray(surface.reshape(_SIDE * _OVERSAMPLING, -1) == np.arange(3)[:, None, None])
