"""The ABI checker. docs/abi.md states the rules that it enforces."""
