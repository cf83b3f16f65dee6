"""From a study's views and their outcomes to one exam. Pure, and the same in any order of arrival."""
