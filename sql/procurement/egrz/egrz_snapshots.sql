-- One row per version of a conclusion in the EGRZ register.
select
    *,
    external_id as expertise_result_id,
    to_json(string_to_array(tpr, '<%>')) as tpr_list
from egrz_history
