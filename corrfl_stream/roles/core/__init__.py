"""What every role is built from: the base role, watermarks, inboxes, pending messages and the codec."""
