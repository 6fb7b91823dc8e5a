"""As `mindcv.data.auto_augment`."""

from .api.mindcv_quirks import policy_operation

auto_augment_transform = rand_augment_transform = policy_operation
trivial_augment_wide_transform = augment_and_mix_transform = policy_operation
