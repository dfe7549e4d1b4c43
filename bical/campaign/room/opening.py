from bical.campaign.room.people import opening_links  # noqa: F401
from bical.campaign.room.state import open_room  # noqa: F401
