"""Writes inputs for the example programs, made from scikit-image's photos, into the current folder."""

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageFont

import anylane as al

PAGE_CORNERS = [(150, 50), (430, 95), (385, 465), (60, 400)]
BALL_PATH = [(40 + 20 * step, round(110 + 60 * np.sin(step / 1.7))) for step in range(12)]
SECOND_VIEW = [(155, 25), (595, 5), (585, 395), (170, 365)]  # Its corners in the whole photo.


def page() -> np.ndarray:
    image = Image.new("L", (300, 380), 255)
    text = "Shopping list\n\n2 kg potatoes\n6 eggs\n1 loaf of rye bread\n500 g coffee\n3 lemons\nOlive oil"
    ImageDraw.Draw(image).multiline_text((30, 30), text, 0, ImageFont.load_default(26), spacing=14)
    return np.asarray(image)


def page_on_a_desk() -> np.ndarray:
    """The page is in perspective, and the light fades towards the left."""
    desk = skimage.data.gravel() // 3
    matrix = al.perspective_matrix([(0, 0), (299, 0), (299, 379), (0, 379)], PAGE_CORNERS)
    is_paper = al.fill_polygons(np.zeros(desk.shape, bool), PAGE_CORNERS, True)
    scene = np.where(is_paper, al.warp_perspective(page(), matrix, desk.shape, border="replicate"), desk)
    return (scene * np.linspace(0.55, 1, desk.shape[1])).astype(np.uint8)


def ball_frames() -> list[np.ndarray]:
    """A smaller green thing lies still."""
    scene = al.draw_circle(skimage.data.coffee()[::2, ::2].copy(), (280, 20), 6, (40, 170, 60), filled=True)
    return [al.draw_circle(scene.copy(), center, 14, (50, 200, 70), filled=True) for center in BALL_PATH]


def two_views() -> tuple[np.ndarray, np.ndarray]:
    """The second is in perspective, and a little darker."""
    photo = skimage.data.coffee()
    matrix = al.perspective_matrix(SECOND_VIEW, [(0, 0), (439, 0), (439, 359), (0, 359)])
    return photo[20:380, :440], (al.warp_perspective(photo, matrix, (360, 440)) * 0.93).astype(np.uint8)


def main() -> None:
    for name, image in zip(("desk.png", "left.png", "right.png"), (page_on_a_desk(), *two_views())):
        Image.fromarray(image).save(name)
    first, *others = map(Image.fromarray, ball_frames())
    first.save("ball.tif", save_all=True, append_images=others)


if __name__ == "__main__":
    main()
