"""Write arrays.zip: a folder for each way in which NumPy can store one small data set."""

import io
import zipfile

import numpy as np

X = np.arange(36).reshape(6, 2, 3)
Y = np.array([0, 1, 2, 0, 1, 2])


def add(
    archive: zipfile.ZipFile,
    folder: str,
    x: np.ndarray,
    y: np.ndarray,
    version: int = 1,
) -> None:
    for name, array in (("x_train", x), ("y_train", y)):
        content = io.BytesIO()
        np.lib.format.write_array(content, array, (version, 0))
        archive.writestr(
            zipfile.ZipInfo(f"{folder}/{name}.npy"),
            content.getvalue(),
            zipfile.ZIP_DEFLATED,
        )


def main() -> None:
    with zipfile.ZipFile("arrays.zip", "w") as archive:
        for code in ("i1", "i2", "i4", "i8", "u2", "u4", "u8", "f2", "f4", "f8"):
            kind = "unsigned" if code[0] == "u" else "signed"
            x = X if kind == "unsigned" else X - 9
            add(
                archive,
                f"{kind}/little-{code}",
                x.astype("<" + code),
                Y.astype("<" + code),
            )
            add(
                archive,
                f"{kind}/big-{code}",
                np.asfortranarray(x.astype(">" + code)),
                Y.astype(">" + code),
                2,
            )
        add(archive, "unsigned/column", X.astype("f4"), Y[:, None], 3)
        add(
            archive, "unsigned/one-hot", X.astype("f4"), np.asfortranarray(np.eye(3)[Y])
        )
        add(archive, "unsigned/unicode", X.astype("f4"), np.array(["a", "bé", "c"])[Y])
        add(archive, "unsigned/bytes", X.astype("f4"), np.array([b"a", b"bb", b"c"])[Y])
        add(archive, "bytes/u1", X.astype("u1"), Y.astype("u1"))
        add(archive, "bool/b1", X % 2 == 1, Y)
        add(archive, "refused/pickled", X, Y.astype(object))
        add(archive, "refused/complex", X.astype("c8"), Y)
        add(archive, "refused/structured", np.zeros(6, [("a", "f4")]), Y)
    np.savez("stored.npz", x_train=X, y_train=Y, x_test=X[:2], y_test=Y[:2])
    np.savez_compressed(
        "deflated.npz", x_train=X, y_train=Y, x_test=X[:2], y_test=Y[:2]
    )


if __name__ == "__main__":
    main()
