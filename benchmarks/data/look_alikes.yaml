# Look-alike pairs in real catalogs, by tool name. Model-labelled, from each tool's name and the start of its
# description, before any score was run on them.
#
# Two tools of one catalog are look-alikes when one everyday request could reasonably be sent to either:
#   1. they do the same to the same thing, and differ only in a variant: one or a batch, format, source, scope or key;
#   2. one does all that the other does, or most of it; or
#   3. they are neighbouring steps of one write, such as create, save and submit.
# These are not: opposites (add, remove); plain create, read, update and delete of one thing; a list and the details of
# one of its rows; the same action on different things, or on different named fields of one thing.
# A pair in which one description names the other tool is left out of every count, since lint holds it to be settled.
#
# A line is a group, all of whose pairs are look-alikes. "a > b c" pairs only a with each of the rest. Every other pair
# is not one. Catalogs with a `wheel` are read from that package on PyPI; the others are the nine public catalogs.
tuning:
  github:
    pairs:
      - add_comment_to_pending_review add_pull_request_review_comment add_reply_to_pull_request_comment
      - add_issue_comment add_issue_comment_reaction add_issue_reaction
      - add_pull_request_review_comment_reaction > add_issue_comment_reaction add_reply_to_pull_request_comment
      - add_issue_comment > add_pull_request_review_comment add_reply_to_pull_request_comment
      - sub_issue_write > add_sub_issue remove_sub_issue reprioritize_sub_issue
      - assign_copilot_to_issue assign_copilot_to_issue_with_intent
      - create_issue issue_write
      - issue_write > update_issue_assignees update_issue_body update_issue_labels update_issue_milestone
      - issue_write > update_issue_state update_issue_title update_issue_type set_issue_fields
      - create_or_update_file push_files
      - create_pull_request_review pull_request_review_write submit_pending_pull_request_review
      - pull_request_review_write > delete_pending_pull_request_review resolve_review_thread unresolve_review_thread
      - dismiss_notification mark_all_notifications_read
      - get_file_contents get_repository_tree
      - get_latest_release get_release_by_tag
      - list_issues search_issues
      - list_pull_requests search_pull_requests
      - list_commits search_commits
      - list_global_security_advisories list_org_repository_security_advisories list_repository_security_advisories
      - manage_notification_subscription manage_repository_notification_subscription
      - request_copilot_review request_pull_request_reviewers
      - update_pull_request > update_pull_request_body update_pull_request_draft_state update_pull_request_state
      - update_pull_request > update_pull_request_title update_pull_request_branch request_pull_request_reviewers
      - update_pull_request_draft_state update_pull_request_state
      - actions_get actions_list
      - projects_get projects_list
  filesystem:
    pairs:
      - read_file read_text_file read_multiple_files
      - read_media_file > read_file read_text_file
      - write_file edit_file
      - list_directory list_directory_with_sizes directory_tree
  memory:
    pairs:
      - search_nodes open_nodes
  notion:
    pairs:
      - API-get-user API-get-self
      - API-retrieve-a-page > API-retrieve-page-markdown API-retrieve-a-page-property
      - API-get-block-children > API-retrieve-a-block API-retrieve-page-markdown
      - API-patch-page API-update-page-markdown
      - API-patch-block-children > API-update-a-block API-update-page-markdown
      - API-retrieve-a-data-source > API-query-data-source API-retrieve-a-database
  everything:
    pairs:
      - get-resource-links get-resource-reference
  time:
    pairs: []
  tapd:
    language: Chinese
    wheel: mcp_server_tapd-8.0.83
    pairs:
      - get_stories_or_tasks get_story_or_task_count
      - get_bug get_bug_count
      - upload_image upload_attachment
      - get_image get_entity_attachments
      - get_stories_fields_lable get_stories_fields_info get_entity_custom_fields
      - get_workflows_all_transitions get_workflows_status_map get_workflows_last_steps
      - get_related_bugs get_entity_relations
      - entity_relations > get_entity_relations program_bind_entities
      - create_or_update_tcases create_tcases_batch
  feishu:
    language: Chinese
    wheel: iflow_mcp_mcp_feishu_proj-0.1.8
    pairs:
      - get_view_detail get_view_detail_by_name
  elba:
    language: Russian
    wheel: elba_mcp-0.1.1
    pairs:
      - elba_find_contractor > elba_get_contractor elba_lookup_inn
      - elba_create_bill > elba_repeat_bill elba_track_bill
      - elba_create_act elba_act_from_bill
      - elba_create_upd elba_upd_from_bill
      - elba_unpaid elba_report
      - elba_document_link elba_link_publish
  kwork:
    language: Russian
    wheel: kwork_mcp-1.5.2
    pairs:
      - list_categories list_favorite_categories
      - prepare_write commit_write
      - get_write_status reconcile_write
  atlassian:
    pairs:
      - jira_search > jira_get_project_issues jira_get_board_issues
      - jira_get_user_profile jira_search_assignable_users
      - jira_search_fields jira_get_create_fields jira_get_project_fields
      - jira_download_attachments jira_get_issue_images
      - jira_get_board_issues jira_get_sprint_issues
      - jira_create_issue > jira_batch_create_issues jira_create_customer_request
      - jira_update_issue > jira_assign_issue jira_transition_issue
      - jira_create_issue_link > jira_link_to_epic jira_create_remote_issue_link
      - jira_get_all_projects jira_search_projects
      - jira_create_version jira_batch_create_versions
      - jira_get_issue_proforma_forms jira_get_proforma_form_details
      - jira_get_issue_dates jira_get_issue_sla
      - jira_get_issue_development_info jira_get_issues_development_info
      - jira_get_project_epic_hierarchy jira_get_cross_project_dependencies
      - confluence_get_page_children confluence_get_space_page_tree
      - confluence_get_comments confluence_get_inline_comments
      - confluence_add_comment confluence_reply_to_comment confluence_add_inline_comment
      - confluence_create_page > confluence_create_page_from_template
      - confluence_update_page confluence_update_page_section
      - confluence_get_page_history > confluence_get_page confluence_get_page_diff
      - confluence_upload_attachment confluence_upload_attachments
      - confluence_download_content_attachments > confluence_download_attachment confluence_get_attachments
      - confluence_download_content_attachments confluence_get_page_images
      - confluence_check_content_permissions > confluence_get_page_restrictions confluence_get_space_permissions
  git:
    pairs:
      - git_diff git_diff_staged git_diff_unstaged
      - git_show > git_diff git_log
      - git_branch git_create_branch
  playwright:
    pairs:
      - browser_evaluate browser_run_code_unsafe
      - browser_take_screenshot browser_snapshot
      - browser_type > browser_fill_form browser_press_key
      - browser_drop > browser_drag browser_file_upload
      - browser_network_requests browser_network_request
      - browser_close browser_tabs
  akshare:
    language: Chinese
    wheel: akshare_tools-0.1.7
    pairs:
      - get_stock_sse_summary get_stock_szse_summary
      - get_stock_individual_info_em get_stock_individual_basic_info_xq get_stock_info_xueqiu
      - get_stock_board_industry_name_em get_stock_board_industry_spot_em get_stock_board_industry_cons_em
      - get_stock_hot_rank_em get_stock_hot_deal_xq
      - get_stock_zh_a_spot_em get_stock_info_xueqiu
      - get_stock_a_hist get_stock_zh_a_hist_tx get_stock_zh_a_hist_min_em
      - get_stock_info_global_em get_stock_info_global_futu
      - get_stock_zh_valuation_comparison_em get_stock_zh_growth_comparison_em
      - get_stock_profit_forecast_em get_stock_research_report_em
  bitrix24:
    language: Russian
    wheel: fast_bitrix24_mcp-1.0.15
    pairs:
      - get_managers_with_declined_activity get_managers_needing_support get_all_managers_activity_report
      - get_managers_needing_support get_managers_with_overdue_tasks
      - get_user_activity get_all_managers_activity_report
      - analyze_export_file analyze_tasks_export
      - export_entities_to_json export_task_fields_to_json
  word:
    wheel: office_word_mcp_server-1.1.11
    pairs:
      - get_document_info get_document_outline
      - get_document_text > get_document_xml get_paragraph_text_from_document
      - insert_header_near_text add_heading
      - insert_line_or_paragraph_near_text > add_paragraph insert_numbered_list_near_text
      - format_text format_table_cell_text
      - format_table > set_table_cell_shading apply_table_alternating_rows highlight_table_header
      - merge_table_cells merge_table_cells_horizontal merge_table_cells_vertical
      - set_table_cell_alignment set_table_alignment_all
      - add_footnote_to_document add_footnote_after_text add_footnote_before_text add_footnote_enhanced add_footnote_robust
      - delete_footnote_from_document delete_footnote_robust
      - replace_paragraph_block_below_header replace_block_between_manual_anchors
      - get_all_comments get_comments_by_author get_comments_for_paragraph
      - set_table_column_width set_table_column_widths set_table_width
  redis:
    wheel: redis_mcp_server-0.5.1
    pairs:
      - hget > hgetall get_vector_from_hash
      - hset set_vector_in_hash
      - lpush rpush
      - lpop rpop
      - scan_keys scan_all_keys
      - subscribe psubscribe
      - vector_search_hash hybrid_search
      - xrange xreadgroup
      - dbsize get_indexed_keys_number
      - json_set set
      - json_get get
      - json_del delete
  docx:
    language: Chinese
    wheel: docx_mcp-0.1.8
    pairs:
      - create_document intelligent_create_document
      - save_document save_as_document
      - copy_document create_work_copy save_as_document
      - add_paragraph add_text_with_formatting smart_add_content
      - add_table intelligent_create_table
      - extract_table_structure extract_all_tables_structure extract_document_structure
      - get_intelligent_planning_guide > create_intelligent_workflow_plan get_tool_detailed_guidance
      - intelligent_table_fill fill_with_coordinates basic_table_fill
      - get_system_status get_server_info test_connection
  china_stock:
    language: Chinese
    wheel: china_stock_mcp-0.1.16
    pairs:
      - get_hist_data > get_realtime_data get_cni_index_hist
      - get_inner_trade_data get_stock_management_change
      - get_shareholder_info get_stock_circulate_stock_holder
      - get_profit_forecast get_stock_research_report
  i2crm:
    language: Russian
    wheel: i2crm_mcp-0.1.3
    pairs:
      - i2crm_sources i2crm_reply_sources
      - i2crm_diagnose i2crm_target_validate
  kontragentpro:
    language: Russian
    wheel: kontragentpro_mcp-0.3.0
    pairs:
      - get_company get_company_financials
# Never fitted on. Once a change of the score is guided by these, move them up and label others.
set_aside:
  powerpoint:
    wheel: office_powerpoint_mcp_server-2.0.7
    pairs:
      - extract_slide_text > extract_presentation_text get_slide_info
      - populate_placeholder add_bullet_points manage_text
      - manage_image apply_picture_effects
      - create_presentation create_presentation_from_template create_presentation_from_templates auto_generate_presentation
      - get_template_file_info get_template_info
      - create_slide_from_template > add_slide apply_slide_template create_presentation_from_templates
      - apply_professional_design apply_slide_template
      - optimize_slide_text > manage_fonts manage_text
  chroma:
    wheel: chroma_mcp-0.2.6
    pairs:
      - chroma_peek_collection chroma_get_documents
      - chroma_query_documents chroma_get_documents
      - chroma_get_collection_info > chroma_get_collection_count chroma_peek_collection
  yandex_tracker:
    wheel: yandex_tracker_mcp-0.10.0
    pairs:
      - board_get board_get_columns
      - get_global_fields queue_get_fields
      - issues_find issues_count
      - issue_execute_transition issue_close
      - portfolio_update_checklist portfolio_update_checklist_item
      - portfolio_delete_checklist portfolio_delete_checklist_item
      - project_update_checklist project_update_checklist_item
      - project_delete_checklist project_delete_checklist_item
      - queue_get_metadata > queue_get_components queue_get_versions queue_get_fields
      - users_search > users_get_all user_get
      - user_get user_get_current
  amap:
    language: Chinese
    wheel: amap_mcp_server-0.1.11
    pairs:
      - maps_bicycling_by_address maps_bicycling_by_coordinates
      - maps_direction_walking_by_address maps_direction_walking_by_coordinates
      - maps_direction_driving_by_address maps_direction_driving_by_coordinates
      - maps_direction_transit_integrated_by_address maps_direction_transit_integrated_by_coordinates
      - maps_text_search maps_around_search
  tushare:
    language: Chinese
    wheel: iflow_mcp_buuzzy_tushare_mcp-0.1.2
    pairs:
      - get_stock_basic_info > get_hk_stock_basic search_stocks get_daily_basic_info
      - search_index get_index_list
      - get_daily_metrics get_daily_prices get_daily_basic_info
      - get_daily_prices get_period_price_change
      - get_financial_indicator get_income_statement
      - get_top_list_detail get_top_institution_detail
  dida:
    language: Chinese
    wheel: iflow_mcp_galaxyxieyu_didatodolist-0.1.1
    pairs:
      - generate_goal_report > get_goal_statistics get_goal_progress generate_weekly_summary
      - update_tag rename_tag
      - update_task complete_task
  plan_manager:
    language: Chinese
    wheel: mcplanmanager-1.2.0
    pairs:
      - initializePlan loadPlan
      - getTaskList > getExecutableTaskList getCurrentTask
      - getPlanStatus > generateContextPrompt dumpPlan
  onec:
    language: Russian
    wheel: mcp_1c-0.1.0.1
    pairs:
      - fetch_1c_data get_1c_entity
      - create_1c_document create_rtu_document create_1c_entity
      - update_1c_document update_1c_entity
      - clear_metadata_cache clear_data_cache
      - get_cache_info list_cached_data
      - filter_local_data count_local_data
  tab_ai:
    language: Russian
    wheel: tab_ai_mcp-0.1.1
    pairs:
      - list_1c_types list_xdto_covered_types
      - query_1c semantic_search_1c semantic_search_multi_property
  yandex_wiki:
    language: Russian
    wheel: yandex360_mcp-0.2.0
    pairs:
      - wiki_get_page wiki_get_page_by_id
      - wiki_update_page wiki_append_content
  samotpravil:
    language: Russian
    wheel: mailganer_samotpravil_mcp-0.1.0
    pairs:
      - get_message_status get_message_history
  marketolog:
    language: Russian
    wheel: marketolog-0.1.2
    pairs:
      - seo_audit ai_seo_check
  aetheris:
    language: Russian
    wheel: aetheris_mcp-0.3.2
    pairs:
      - list_profiles find_account
