from bical.campaign.room.queue import sheet_paths, write_sheets  # noqa: F401
