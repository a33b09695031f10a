"""The tag that renders the sidebar's list of conversations."""

from django import template

from chat.consumers import render_sidebar

register = template.Library()
register.simple_tag(render_sidebar, name="chats_sidebar")
