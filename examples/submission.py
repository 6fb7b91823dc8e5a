"""From a table of labels to a trained model to a file of predictions: python examples/submission.py ROOT

ROOT holds train.csv, the images that it names, and a folder test/ without labels.
"""

import argparse
import csv
import os

import mindspore as ms
from mindspore import nn
from train import ConvNet

import mindcv_data


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--out", default="submission.csv")
    args = parser.parse_args(argv)

    train = mindcv_data.create_dataset(root=args.root, split="train", labels="train.csv", seed=0)
    transform = mindcv_data.create_transforms(image_resize=args.size, is_training=True)
    loader = mindcv_data.create_loader(train, 32, is_training=True, transform=transform)
    network = ConvNet(3, train.info.num_classes)
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    model = ms.train.Model(network, loss, nn.Adam(network.trainable_params(), 3e-3))
    model.train(args.epochs, loader, dataset_sink_mode=False)

    test = mindcv_data.create_dataset(root=args.root, split="test", labels=False, shuffle=False)
    transform = mindcv_data.create_transforms(image_resize=args.size)
    class_names = train.info.class_names
    with open(args.out, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["filename", "label"])
        for images, index in mindcv_data.create_loader(test, 64, transform=transform, with_index=True):
            predicted = model.predict(images).asnumpy().argmax(1)
            writer.writerows(zip(test.info.ids[index], (class_names[label] for label in predicted), strict=True))


if __name__ == "__main__":
    # On an AVX-512 CPU, MindSpore 2.10 picks convolution kernels that are some twenty times slower.
    os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")
    main()
